module github.com/writlet/writlet/api

go 1.26.0
