version: 1
tools:
  refund:
    args:
      user: {claim: subject}
      amount: {range: {min: 0, max: 100}}
    sum: {amount: {max: 150, per: 24h, by: subject}}
