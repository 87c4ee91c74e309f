// Package tools puts a token in front of a function.
//
// Every call takes one path, through a [Guard]: authenticate, decide, approve,
// charge, log the intent, act, log the result. So:
//
//   - With no token, or one that has expired, ended or been revoked, nothing runs.
//   - What cannot be logged is denied, and every denial is logged.
//   - The context carries the authority, and delegating only narrows it.
//
// To guard a function that you already have:
//
//	send := tools.Wrap(guard, "send_email", sendEmail)
//	out, err := send.Call(ctx, argsJSON)
//
// The packages beneath this one guard files, commands and the network.
package tools
