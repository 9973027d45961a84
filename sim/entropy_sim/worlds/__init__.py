"""What the worlds and tasks of all robots share."""
