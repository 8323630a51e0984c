"""From the name of a file, a folder or a data set to its labelled texts. Start with `loading`."""
