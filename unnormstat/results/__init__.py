"""What a fit returns, and the tables and plots made from it."""
