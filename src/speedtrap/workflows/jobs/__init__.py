"""What a job does where it runs: it returns records, and neither stores them nor plans jobs."""
