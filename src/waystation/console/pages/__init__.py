"""The web pages. They are whole without scripts, which add the map, the live counters and the confirmations."""
