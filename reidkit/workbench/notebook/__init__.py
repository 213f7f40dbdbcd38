"""What every notebook does first: check its parameters, and learn where its data and results are."""
