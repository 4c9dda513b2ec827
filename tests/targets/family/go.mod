module family

go 1.18
