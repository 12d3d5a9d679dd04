"""gPb: its time by stage, and its accuracy."""
