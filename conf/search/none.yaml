space: {}
