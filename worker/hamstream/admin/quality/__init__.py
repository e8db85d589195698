"""`hamstream quality`: users' reports, joined to the verdicts that their mail got."""
