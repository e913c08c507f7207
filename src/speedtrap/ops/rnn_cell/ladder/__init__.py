"""rnn_cell in steps, each with one new idea."""
