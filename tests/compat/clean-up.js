const { rmSync } = require('node:fs');

module.exports = () => rmSync(process.env.COMPAT_FOLDER, { recursive: true });
