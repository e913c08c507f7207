"""rnn_cell in C++, for the CPU."""
