"""The RMS norm of the Gemma models, whose weight is stored less one."""
