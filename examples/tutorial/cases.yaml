allow:
  - refund: {user: user-17, amount: 100}
deny:
  - refund: {user: user-17, amount: 101}
  - refund: {user: user-18, amount: 1}
