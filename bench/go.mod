module github.com/writlet/writlet/bench

go 1.26.0

require github.com/writlet/writlet v0.0.0

require (
	github.com/biscuit-auth/biscuit-go/v2 v2.2.0 // indirect
	github.com/cedar-policy/cedar-go v1.9.3 // indirect
	github.com/go-json-experiment/json v1.27.2 // indirect
	golang.org/x/exp v0.0.0-20220921023135-46d9e7742f1e // indirect
	google.golang.org/protobuf v1.31.0 // indirect
)

replace github.com/writlet/writlet => ..
