user: admin
password: example
# With a token given, none is generated.
token: ""
