token: from-the-values
