"""Work on files and folder trees: resumable, recorded, on this machine or a cluster."""
