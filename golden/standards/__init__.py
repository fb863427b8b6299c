"""The named precision standards, CANN's and ATK's."""
