"""What touches the user's files: quarantine, restore and export."""
