// One debugging session against the arena. `.ci/debugger` gives it the program and an empty folder.
'use strict';

const assert = require('node:assert/strict');
const { execFileSync, spawn } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const path = require('node:path');
const readline = require('node:readline');
const { setTimeout: sleep } = require('node:timers/promises');
const { DebugClient } = require('@vscode/debugadapter-testsupport');

const [arena, work] = process.argv.slice(2).map((given) => fs.realpathSync(given));
const TOKEN = 'open sesame';

// The sandbox's default, which the arena keeps.
const TIME_LIMIT_MS = 10_000;

function write(name, text) {
  const file = path.join(work, name);
  fs.mkdirSync(path.dirname(file), { recursive: true });
  fs.writeFileSync(file, text);
  return file;
}

// The arena's mods, and one whose loops make the sandbox read its clock before and after line 4.
fs.cpSync('fixtures/mods', path.join(work, 'mods'), { recursive: true });
write('mods/slow/mod.json', '{ "name": "slow", "version": "1.0.0", "patches": { "Actor": "actor" } }');
const slow = write('mods/slow/actor.lua', `local M = Class()
function M:take_damage(amount)
  for _ = 1, 10000 do amount = amount + 0 end
  local blow = amount
  for _ = 1, 10000 do amount = amount + 0 end
  local dealt = M.Super.take_damage(self, blow)
  return dealt
end
return M
`);
const fight = write('fight.lua', `Task.Start(hero, function()
  Task.Wait(1)
  local dealt = hero:attack(goblin)
  print("dealt " .. dealt .. ", rage " .. goblin.rage)
end)
`);
const lastStand = path.join(work, 'mods/last_stand/actor.lua');
const goblin = fs.realpathSync('fixtures/scripts/actors/goblin.lua');

function checkEditorFiles() {
  const read = (name) => JSON.parse(fs.readFileSync(path.join(work, '.vscode', name), 'utf8'));
  execFileSync(arena, ['vscode', work, '--port', '4711']);
  const again = execFileSync(arena, ['vscode', work, '--port', '4712'], { encoding: 'utf8' });
  assert.match(again, /kept .*launch\.json[^]*"debugServer": 4712/);
  const [configuration] = read('launch.json').configurations;
  const { contributes } = read('extensions/overlua-debug/package.json');
  assert.equal(configuration.debugServer, 4711);
  assert.equal(configuration.type, contributes.debuggers[0].type);
  assert.deepEqual(contributes.breakpoints, [{ language: 'lua' }]);
  return configuration;
}

async function connect(port) {
  const client = new DebugClient('', '', 'overlua');
  client.defaultTimeout = 30_000;
  await client.start(port);
  await client.initializeRequest();
  return client;
}

async function main() {
  const configuration = checkEditorFiles();
  const game = spawn(arena, ['--mods', path.join(work, 'mods'), '--debug', '0', 'run', fight, '--seconds', '2'], {
    env: { ...process.env, OVERLUA_DEBUG_TOKEN: TOKEN },
  });
  process.on('exit', () => game.kill());
  const ended = once(game, 'close');
  let printed = '';
  game.stdout.on('data', (text) => (printed += text));
  game.stderr.pipe(process.stderr);
  const [announcement] = await once(readline.createInterface(game.stderr), 'line');
  const port = Number(/waiting for a client on 127\.0\.0\.1:(\d+)/.exec(announcement)[1]);

  await assert.rejects((await connect(port)).attachRequest({ token: 'wrong' }), /token/);
  const client = await connect(port);
  await Promise.all([client.waitForEvent('initialized'), client.attachRequest({ ...configuration, token: TOKEN })]);

  const breakAt = async (file, ...breakpoints) => {
    const { body } = await client.setBreakpointsRequest({ source: { path: file }, breakpoints });
    assert.deepEqual(body.breakpoints.map((set) => set.verified), breakpoints.map(() => true));
  };
  let threadId, frames;
  // Sends a request, and checks where the game stops next.
  const go = async (request, reason, file, line) => {
    const [event] = await Promise.all([client.waitForEvent('stopped'), client.customRequest(request, { threadId })]);
    threadId = event.body.threadId;
    frames = (await client.stackTraceRequest({ threadId })).body.stackFrames;
    assert.deepEqual([event.body.reason, frames[0].source.path, frames[0].line], [reason, file, line]);
    console.log(`${request}: ${frames.map((frame) => frame.name).join(' < ')}`);
  };
  const evaluate = async (expression) =>
    (await client.evaluateRequest({ expression, frameId: frames[0].id })).body.result;
  const open = async (variablesReference) => {
    const { body } = await client.variablesRequest({ variablesReference });
    return Object.fromEntries(body.variables.map((variable) => [variable.name, variable]));
  };

  await breakAt(fight, { line: 2 });
  await breakAt(slow, { line: 4, condition: 'self.name == "Snag"' });
  await go('configurationDone', 'breakpoint', fight, 2);
  assert.equal((await client.threadsRequest()).body.threads.length, 2);
  await go('next', 'step', fight, 3);

  await go('continue', 'breakpoint', slow, 4);
  assert.equal(frames[0].name, 'take_damage [slow:actor, mod slow]');
  assert.ok(frames.some((frame) => frame.name === 'attack [native]'));
  assert.equal(await evaluate('io'), 'nil');
  await sleep(TIME_LIMIT_MS + 500);
  await go('next', 'step', slow, 5);

  const locals = (await client.scopesRequest({ frameId: frames[0].id })).body.scopes[0].variablesReference;
  await client.setVariableRequest({ variablesReference: locals, name: 'blow', value: '12' });
  const self = await open((await open(locals)).self.variablesReference);
  assert.equal(self.name.value, '"Snag"');
  assert.equal((await open(self.pos.variablesReference)).x.value, '8');
  assert.match((await open(self['(layers)'].variablesReference)).take_damage.value, /^slow:actor > .* > native$/);

  await breakAt(goblin, { line: 10 }, { line: 11, logMessage: '{self.name} takes {amount}' });
  await go('continue', 'breakpoint', goblin, 10);
  await Promise.all([client.assertOutput('console', 'Snag takes 12\n'), go('stepOut', 'step', lastStand, 9)]);
  await go('stepOut', 'step', slow, 7);
  const dealt = await evaluate('dealt');

  await Promise.all([client.waitForEvent('terminated'), client.continueRequest({ threadId })]);
  assert.deepEqual(await ended, [0, null]);
  assert.equal(printed, `dealt ${dealt}, rage 1\n`);
}

// An event that never comes leaves Node.js with nothing to wait for, which must not pass.
process.exitCode = 1;
main().then(
  () => process.exit(0),
  (error) => {
    console.error(error);
    process.exit(1);
  },
);
