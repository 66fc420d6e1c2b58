"""Other front ends' wire protocols, as mappings of the stored log."""
