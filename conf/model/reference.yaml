# The tutorial's model is the default in schema.py: 128 wide, 2 Post-LN layers, 8 heads.
{}
