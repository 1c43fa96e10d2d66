"""Planning and planned analysis: power, outcomes named in a protocol, and the methods text."""
