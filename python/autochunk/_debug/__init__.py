"""What `verify=True`, the bisector and saved repros need while a program runs."""
