"""Users' files and notebooks: finding, reading and parsing them."""
