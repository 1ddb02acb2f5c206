"""Publishing a file to a broker, as its devices and their labellers would."""
