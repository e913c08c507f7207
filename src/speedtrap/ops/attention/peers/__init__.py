"""Other libraries' attention, to race against."""
