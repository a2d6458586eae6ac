import { expect } from 'expect';
import { fn } from 'jest-mock';
import { suite } from './suite';

Object.assign(globalThis, { expect, jest: { fn }, run: (title) => suite.get(title)() });
