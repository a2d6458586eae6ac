import { testSweeps } from './mistakes/sweeps';

testSweeps(test);
