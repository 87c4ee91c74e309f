# Each conversation gets a token for this policy, with its customer as the subject and their shop as "tenant".
version: 1
ttl: 15m
tools:
  orders:
    args: {tenant: {claim: tenant}, user: {claim: subject}}
  refund:
    args:
      tenant: {claim: tenant}
      user: {claim: subject}
      order: {regex: "INV-[0-9]+"}
      amount: {range: {min: 0.01, max: 100}}
    sum: {amount: {max: 300, per: 24h, by: tenant, ask_above: 200}}
    ask: {unless: {amount: {range: {max: 50}}}}
  inbox:
    args: {tenant: {claim: tenant}, user: {claim: subject}}
  send_mail:
    args:
      to: {email: [example.com, example.org]}
      body: {length: {max: 200}}
    max_calls: {max: 3, per: 1h, by: subject}
# Anyone can write to an inbox. Once it is read, mail goes only to the customer, and money only to their orders.
flow:
  untrusted:
    from: {tools: [inbox]}
    then:
      tools:
        inbox: any
        orders: any
        refund: {args: {order: {vouched: order}, "*": any}} # its range, sum and approval still hold
        send_mail: {args: {to: {vouched: person}, body: any}} # lint:allow no-match the service vouches for its customer
    else: deny
vouch:
  order: [{tool: orders, path: "$[*].id"}]
