"""What jobs store: the record, the plan and the folder."""
