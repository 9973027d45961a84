"""A stock F1TENTH on our own car model, to rehearse on: `python -m entropy_ctrl.drivers.base.standin`."""
