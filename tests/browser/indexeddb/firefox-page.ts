// Asks the test for code, runs it, and sends the outcome with its next question.
import './suite-page';
import './tab-page';

async function serve() {
  for (let outcome = {}; ;) {
    const response = await fetch(`/api/next${location.search}`, {
      method: 'POST',
      body: JSON.stringify(outcome),
    });
    try {
      outcome = { value: await (0, eval)(await response.text()) };
    } catch (error) {
      outcome = { error: `${error}\n${error.stack}` };
    }
  }
}

if (location.pathname === '/') serve();
