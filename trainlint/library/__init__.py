"""Tables of facts about torch and the libraries around it. Data only."""
