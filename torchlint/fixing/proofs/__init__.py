"""What a fix must know beyond the facts that a report needs: proof, and the hazards that the file shows."""
