"""Study protocols: their definition, breath readings and lab sessions."""
