"""Tables, texts and files, turned into validated and labelled containers."""
