"""Rules that every observed row obeys: how they are found, and which values they allow."""
