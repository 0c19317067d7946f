"""The intermediate representation, its interpreter, and the passes that improve it."""
