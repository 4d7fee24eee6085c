# The topics of a job posting. A keyword that ends in * stands for any word that starts so.
# A language model wrote the examples and gave them their topics: they are model-labelled.
qualification:
  headings: [qualification*, requirement*, qual, skill*, experience, education, who you are, about you,
    you have, you bring, you need, you ll need, looking for, must have*, nice to have*, ideal candidate,
    competencies, knowledge, your profile, bonus points, preferred, required, certification*]
  keywords: [experience*, degree*, bachelor*, master's, phd, diploma, qualif*, proficien*, knowledge,
    skill*, ability, able to, familiar*, fluen*, certif*, licens*, required, preferred, must, expertise,
    understanding, background in, track record, a plus, excellent, strong, years of, ideal candidate]
  examples:
    - At least three years of experience in a hospital pharmacy.
    - Bachelor's degree in civil engineering or a related field.
    - You hold a valid commercial driving licence with a clean record.
    - Working knowledge of SQL and one scripting language.
    - Excellent written and spoken communication skills.
    - Able to lift 50 pounds and stand for long periods.
    - Fluent in Spanish; Portuguese is a plus.
    - The ideal candidate is curious, organised and calm under pressure.
    - Python, Java or Go
    - Microsoft Excel and PowerPoint
    - A record of exceeding sales quotas.
    - High school diploma or equivalent.
    - Must be authorised to work in this country without sponsorship.
    - You have run a kitchen of ten or more people before.
    - Comfortable with ambiguity and with changing priorities.
    - Current CPR certificate.
    - Attention to detail.
    - Applicants need a secret clearance and will undergo a background check.
duty:
  headings: [responsibilit*, duties, what you ll do, what you will do, what you ll be doing, you will,
    the role, your role, essential function*, job function*, accountabilities, tasks, day to day,
    your impact, your mission]
  keywords: [responsib*, duties, you will, you'll, will be, manage, develop, design, maintain, perform,
    provide, prepare, coordinate, assist, support, lead, oversee, conduct, create, build, implement,
    analyze, analyse, ensure, collaborate, work with, review, monitor, supervise, deliver, drive,
    identify, manages, develops, performs, provides, prepares, assists, maintains, managing,
    developing, seeking, role]
  examples:
    - Prepare monthly reconciliations and close the ledger.
    - You will design, build and maintain our payment services.
    - Answer customers' calls and resolve their complaints.
    - Supervises a crew of six and plans their routes.
    - Work with product managers to set the roadmap.
    - Inspect boilers and repair faulty valves.
    - Administer medication and record vital signs.
    - The analyst is responsible for weekly reports to the board.
    - Greeting visitors, sorting mail and booking rooms.
    - Train new staff in safety procedures.
    - Find new accounts and negotiate contracts.
    - We are hiring a coordinator to run our volunteer programme.
    - Load and unload delivery vans.
    - Run experiments and present the findings to stakeholders.
    - In this role you own the launch of each campaign from brief to results.
    - Other tasks as assigned.
benefit:
  headings: [benefit*, perks, we offer, on offer, compensation, salary, pay, why join, why work,
    in it for you, you ll get, you get, rewards, remuneration]
  keywords: [insurance, salary, salaries, wage*, benefits, bonus*, pension, 401k, 401(k), dental,
    paid, pto, vacation, holidays, compensation, stock options, equity, perks, per hour, reimburse*,
    retirement, parental leave, we offer, free lunch*, snacks, gym, discount*, competitive, pay]
  examples:
    - Medical, dental and vision insurance from the first day.
    - The salary is $62,000 to $70,000, depending on experience.
    - 25 days of paid holiday a year.
    - We match your retirement contributions up to five percent.
    - Free lunch, snacks and good coffee.
    - Stock options and a yearly bonus.
    - Sixteen weeks of parental leave.
    - A budget for courses and conferences.
    - Pay starts at $19 an hour plus tips.
    - Staff get a discount in all our shops.
    - A company car, laptop and phone are provided.
    - We offer a friendly team and real room to grow.
    - Gym membership
    - Tuition reimbursement
    - Regular team outings and a relaxed dress code.
    - Uncapped commission.
time:
  headings: [hours, schedule, shift*, job type, employment type, duration, start date, work type,
    position type]
  keywords: [full-time, part-time, full time, part time, shift, shifts, hours per week, hours a week,
    monday, friday, saturday*, weekend*, overtime, evenings, nights, temporary, start date, a.m., p.m.,
    working hours, month contract, seasonal]
  examples:
    - Monday to Friday, 9 am to 5 pm.
    - This is a full-time, permanent position.
    - Part-time, about 20 hours a week.
    - Night shifts and alternate weekends.
    - The contract runs for six months and may be extended.
    - The job starts on 3 March.
    - Overtime is expected at the end of each quarter.
    - You are on call one week in four.
    - 35 hours per week
    - Seasonal work from May to September.
    - Four ten-hour days, then three days off.
    - Hours vary and include evenings and holidays.
    - Temporary
    - 7:00 a.m. - 3:30 p.m.
location:
  headings: [location*, where you ll work, place of work, workplace, travel, residency]
  keywords: [located, location, based in, remote*, relocat*, on-site, onsite, hybrid, downtown, travel,
    work from home, office in, commut*, residency, street, avenue]
  examples:
    - The job is based in our Leeds office.
    - Austin, TX
    - Berlin, Germany
    - Fully remote within Canada.
    - You work on site three days a week and at home for two.
    - Travel of up to 25% across the region.
    - The clinic is a short walk from the central station.
    - 410 Harbor Avenue, Portland, Oregon
    - You must live in the county or be willing to move there.
    - This position is located at our plant near Dayton, Ohio.
    - Singapore
    - Our downtown studio is easy to reach by bus.
    - Toronto, ON, Canada
    - Candidates may sit in Madrid, Lisbon or Milan.
company:
  headings: [about us, who we are, company, our mission, our story, our culture, our values,
    about the team, what we do]
  keywords: [founded, our mission, our company, we are a, we're a, leading, headquarter*, our customers,
    our clients, our culture, our values, we believe, startup, start-up, fortune, award-winning,
    fast-growing, largest, provider of, employees, our team, agency, inc, worldwide]
  examples:
    - Founded in 1987, we are a family firm with 400 employees.
    - Our mission is to make clean water affordable everywhere.
    - The group is the region's largest maker of farm machinery.
    - We are a fast-growing start-up backed by well-known investors.
    - More than two million people use our app every day.
    - We believe that good work comes from trust and candour.
    - The department looks after the city's parks and beaches.
    - Our clients range from corner shops to global banks.
    - The company has offices in eleven countries.
    - We were named one of the best places to work three years running.
    - The hospital has served the valley for over a century.
    - Our platform helps retailers forecast demand.
    - We are a small team that cares about craft.
    - Last year our revenue doubled.
none:
  headings: [to apply, apply, application*, equal opportunit*, eeo, disclaimer, contact, privacy]
  keywords: [equal opportunity, equal employment, to apply, apply now, apply online, apply today,
    cover letter, your resume, your cv, click, sexual orientation, national origin, veteran status,
    reasonable accommodation*, will be contacted, no phone calls, e-verify, privacy policy,
    privacy notice, unsolicited, follow us]
  examples:
    - To apply, send your resume and a cover letter.
    - We are an equal opportunity employer.
    - All applicants are considered without regard to race, religion, sex, age or disability.
    - Only shortlisted candidates will be contacted.
    - Click the button below to start your application.
    - No agencies or phone calls, please.
    - Tell us if you need an accommodation for the interview.
    - Read our privacy notice to learn how we use your data.
    - Visit our website for more information.
    - Reference number 20417
    - Thank you for your interest.
    - Follow us on social media.
    - This description may change at any time and is not a contract.
    - Posted 12 days ago
    - Does this sound like you?
    - We look forward to hearing from you!
