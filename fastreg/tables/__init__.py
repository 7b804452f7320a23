"""Tables, and how a page is printed as text and markup."""
