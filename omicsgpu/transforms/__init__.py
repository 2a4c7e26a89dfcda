"""What turns input values into those that the methods see: normalisations, ranks and DCA."""
