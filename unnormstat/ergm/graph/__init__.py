"""Networks: the user's, and the arrays that kernels keep of them."""
