# Settings of reckon.service, and of each reckon command that root runs.
# After an edit: systemctl restart reckon
#
# These are the defaults. The manual page reckon-serve(1) has every setting.

# listen: 127.0.0.1:9440
# nats-listen: 127.0.0.1:4222
# look-interval: 10s
# log-level: info

# Without a token, every account on this machine can read the page and the API.
# token-file: /etc/reckon/token
