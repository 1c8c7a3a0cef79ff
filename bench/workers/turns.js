// A root hook for mocha. After every few tests, it says when it ran, and stops until SIGCONT.
// To wait on stdin would not do: input makes Byleave pass each line of output on at once.
const fs = require('fs')
const TESTS_IN_A_TURN = 30
const now = () => Number(process.hrtime.bigint()) / 1e9
let began = 0
let tests = 0

function pause () {
  fs.writeSync(1, `turn ${began} ${now()}\n`)
  process.kill(process.pid, 'SIGSTOP')
  began = now()
}

exports.mochaHooks = {
  beforeAll () { this.timeout(0); pause() },
  afterEach () { if (++tests % TESTS_IN_A_TURN === 0) { this.timeout(0); pause() } },
  afterAll () { this.timeout(0); pause() }
}
