# writlet policy test --subject user-17 --claim tenant=acme policy.yaml cases.yaml
allow:
  - orders: {tenant: acme, user: user-17}
  - inbox: {tenant: acme, user: user-17}
  - refund: {tenant: acme, user: user-17, order: INV-1, amount: 100}
  - send_mail: {to: user-17@example.com, body: Your refund is on its way.}
deny:
  - orders: {tenant: globex, user: user-17}
  - inbox: {tenant: acme, user: user-18}
  - refund: {tenant: globex, user: user-17, order: INV-1, amount: 10}
  - refund: {tenant: acme, user: user-18, order: INV-1, amount: 10}
  - refund: {tenant: acme, user: user-17, order: all, amount: 10}
  - refund: {tenant: acme, user: user-17, order: INV-1, amount: 100.01}
  - refund: {tenant: acme, user: user-17, order: INV-1, amount: -10}
  - send_mail: {to: user-17@example.net, body: Hello.}
  - send_mail: {to: "user-17@example.com, user-17@example.net", body: Hello.}
  - send_mail: {to: user-17@example.com, body: Hello., bcc: user-17@example.net}
  - fs.read: {path: policy.yaml}
after:
  untrusted:
    allow:
      - orders: {tenant: acme, user: user-17}
    deny:
      - send_mail: {to: stranger@example.org, body: Hello.}
      - refund: {tenant: acme, user: user-17, order: INV-1, amount: 10} # until orders has shown it
