"""rnn_cell in CUDA C++."""
