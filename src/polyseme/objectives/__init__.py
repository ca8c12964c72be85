"""What each task minimises."""
