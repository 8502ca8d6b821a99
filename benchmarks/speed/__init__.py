"""Today's code beside the first release: a module for each kind of work that people wait on."""
