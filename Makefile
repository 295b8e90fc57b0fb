# Each target does its own set-up; scripts/servers says where servers come from.
#
#   make test  TESTFLAGS='-race -run Paging' PACKAGES=./integration
#   make bench BENCHFLAGS='-rows 100000 -latency 1ms'    (BENCHFLAGS=-h lists them)
#   make demo  DEMOFLAGS='-rows 1000000'

TESTFLAGS ?=
PACKAGES ?=
BENCHFLAGS ?=
DEMOFLAGS ?=

.PHONY: test demo bench lint

test:
	@scripts/servers mysqld redis -- go run ./internal/testserver/withserver scripts/test "$(PACKAGES)" $(TESTFLAGS)

demo:
	@scripts/servers mysql -- go run ./internal/demo $(DEMOFLAGS)

bench:
	@scripts/servers mysql -- go run ./bench $(BENCHFLAGS)

lint:
	@scripts/lint
