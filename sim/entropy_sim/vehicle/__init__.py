"""An F1TENTH-sized car."""
